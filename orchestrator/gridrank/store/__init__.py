"""The store: a plain folder that holds all state. `layout` alone knows where files live."""
