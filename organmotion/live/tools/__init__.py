"""Tracked tools, such as a catheter: where each is on the organ, and the lesions it marks."""
