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

# Each is the name of its module in output/formats, with the ending of its files.
FORMATS = {"markdown": ".md", "junit": ".xml", "csv": ".csv", "prometheus": ".prom"}
FLEET_FORMATS = {form: ending for form, ending in FORMATS.items() if form != "junit"}

CSV_HEADS = (
    *("name", "mode", "src", "dst", "bytes", "seconds", "gb_per_s", "ceiling_gb_per_s"),
    *("baseline_seconds", "baseline_gb_per_s", "change", "status", "label"),
    *("verdict", "hardware", "host", "date", "simulated", "bus_gb_per_s"),
)
FLEET_CSV_HEADS = (*CSV_HEADS, "state", "driver", "causes")
