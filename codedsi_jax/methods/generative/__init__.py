"""The method `generative`: a model that is trained to walk the tree, and answers new queries."""
