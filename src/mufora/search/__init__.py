"""`mufora limit`: the search for the weather in which each object is lost."""
