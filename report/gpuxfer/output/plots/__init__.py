"""The pictures. Nothing else imports matplotlib."""
