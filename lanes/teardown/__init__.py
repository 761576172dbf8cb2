"""The end of a job, whether it comes normally or after its run was killed."""
