"""How other libraries and files exchange arrays with this package."""
