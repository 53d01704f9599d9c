"""What every part of the platform shares: settings, locations, records and the console."""
