"""From volumes to lungs, mediastinum, brain and lesions."""
