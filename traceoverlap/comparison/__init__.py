"""Setting runs beside each other or against limits: compare, check, and the ranks of a job."""
