"""A laboratory of real parts: private namespaces, and Nomad agents inside them."""
