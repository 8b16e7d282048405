DEFAULT_CONFIGS = {
    "niqe": {"metric_mode": "NR", "lower_better": True},
    "piqe": {"metric_mode": "NR", "lower_better": True},
    "gmsd": {"metric_mode": "FR", "lower_better": True},
}
