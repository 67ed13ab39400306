"""What is measured on a record: hardware flaws, the shape of CSI, and the paper's bispectra."""
