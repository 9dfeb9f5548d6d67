"""Following an OpenIGTLink feed, and sending one."""
