"""One module per file format. `bcibroad.io.readers` maps suffixes to them."""
