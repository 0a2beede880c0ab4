"""Files and data frames, as rows under named columns."""
