"""The engines that Pennon is compared with, each in a process of its own."""
