"""From config files and typed options to the settings of one loop."""
