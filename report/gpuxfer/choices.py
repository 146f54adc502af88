"""What the commands' options offer and default to. It is apart, so that --help loads little."""

EXIT_USAGE, EXIT_NO_VERDICT, EXIT_OWN_TROUBLE = 2, 4, 5
DEFAULTS = {"baselines": "baselines", "results": "gpuxfer-results", "config": "gpuxfer.toml"}
PROCESSES = {"quick": 3, "default": 5, "full": 10}  # By profile.
NUMBERS = {  # Each option's default, and the least and the most that it takes.
    "processes": (None, 1, 1000),
    "deadline": (30, 0.1, 1e6),
    "lock_wait": (300, 0, 1e6),  # A default check of eight GPUs should end within the default.
}
FAILING_VERDICTS = ("no_verdict", "regression", "broken")
MOST_GPUS = 64  # In a replay.
