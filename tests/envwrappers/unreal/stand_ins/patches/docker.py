"""Empty: `unrealcv` imports Docker's client, and uses it only to launch in a container."""
