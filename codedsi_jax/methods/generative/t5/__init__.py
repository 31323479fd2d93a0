"""A T5 as the backbone of `generative`: its decoder reads each prefix, and says where to go next."""
