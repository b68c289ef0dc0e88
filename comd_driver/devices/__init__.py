"""Where the force is computed: one file per device, behind `interface.Device`."""
