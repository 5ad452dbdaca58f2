"""Each file here is copied to the machine and runs by itself, without privileges and with only the standard library."""
