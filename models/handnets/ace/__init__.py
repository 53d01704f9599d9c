"""ACE-Net (Fan, Liu and Wang, ECCV 2020), reconstructed from its abstract and supplement."""
