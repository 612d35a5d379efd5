collect_ignore = ["scripts"]  # collecting their doctests would run them
