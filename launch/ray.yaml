# A Ray cluster that is already running. hpcml joins it, and leaves it running.
# Its nodes need hpcml installed, and must see the store and the run at the same paths as here.
# If it asks for a token, set RAY_AUTH_MODE and RAY_AUTH_TOKEN as for any Ray client.
launcher: ray
address: auto         # Or HOST:PORT of its head.
