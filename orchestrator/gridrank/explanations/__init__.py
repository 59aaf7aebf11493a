"""Say why a model fails, from its stored bundles. No model is run."""
