"""Attribution of each sensor's joules to regions. docs/energy.md describes the method."""
