"""Send ranked results to an experiment tracker. An export only ever reads the store."""
