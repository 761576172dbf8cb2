"""Works out what the jobs of a plan share in the checkout, and keeps them apart by isolation or by taking turns."""
