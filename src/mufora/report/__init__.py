"""Tables, figures and the HTML page, all from a run folder."""
