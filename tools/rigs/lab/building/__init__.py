"""What the lab builds once and keeps: environments, packages, images and packed charms."""
