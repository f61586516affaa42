description: Install Debian and Ubuntu packages
url_command: apt-get indextargets --no-release-info --format '$(REPO_URI)' | sort -u
mirror:
  - GET,HEAD {url}/**
