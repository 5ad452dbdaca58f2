"""What speaks against the cloud as it is, or against an upgrade. Each check gives findings, and changes nothing."""
