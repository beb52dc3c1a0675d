"""Files, time and processes. All that differs between platforms is here."""
