sanitized_simulator = shared_library('cuda', kwargs: simulator_options)
