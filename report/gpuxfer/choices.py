"""What the commands' options offer and default to. It is apart, so that --help loads little."""

DEFAULTS = {"baselines": "baselines", "results": "gpuxfer-results", "config": "gpuxfer.toml"}
PROCESSES = {"quick": 3, "default": 5, "full": 10}  # By profile.
FAILING_VERDICTS = ("no_verdict", "regression", "broken")
MOST_GPUS = 64  # In a replay.

# Each is the name of its module in output/formats, with the ending of its files.
FORMATS = {"markdown": ".md", "junit": ".xml", "csv": ".csv", "prometheus": ".prom"}
FLEET_FORMATS = {form: ending for form, ending in FORMATS.items() if form != "junit"}
