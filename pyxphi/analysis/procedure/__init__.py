"""The quantities of the Xeon Phi measurement procedure. docs/procedure.md lists them."""
