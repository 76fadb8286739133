def refined_from_format_1(state, encoder):
    raise NotImplementedError
