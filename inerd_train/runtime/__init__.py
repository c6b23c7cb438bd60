"""What every command stands on: settings, errors, the device, ranks, signals and files."""
