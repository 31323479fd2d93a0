"""CodeDSI: a model that answers a query by generating a docid."""
