"""What identifies a run, and the folder that it leaves."""
