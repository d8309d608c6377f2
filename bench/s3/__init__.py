"""An S3 server on loopback, and a proxy in front of it. The tests use them too."""
