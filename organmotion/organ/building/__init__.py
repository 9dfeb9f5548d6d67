"""From the phases of a scan to an organ folder."""
