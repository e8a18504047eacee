"""Work on arrays: warping, antialiasing, resampling and quantizing fields."""
