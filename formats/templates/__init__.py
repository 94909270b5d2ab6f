"""Go's template language, with Nomad's functions. `render.py` is the way in."""
