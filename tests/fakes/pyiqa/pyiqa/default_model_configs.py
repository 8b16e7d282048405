DEFAULT_CONFIGS = {
    "niqe": {"metric_mode": "NR", "lower_better": True},
    "piqe": {"metric_mode": "NR", "lower_better": True},
    "gmsd": {"metric_mode": "FR", "lower_better": True},
    "dmm": {"metric_mode": "FR"},
    "fid": {"metric_mode": "NR", "lower_better": True},
    "inception_score": {"metric_mode": "NR", "lower_better": False},
    "clipscore": {"metric_mode": "NR"},
    "fgresq_pair": {"metric_mode": "FR"},
}
