"""`lanes merge`: many run folders or JUnit files become one run folder, with proof that they make a whole."""
