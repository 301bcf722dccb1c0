"""Teaching a running stream: pictures that wait in memory for a name, and the changes made with them."""
