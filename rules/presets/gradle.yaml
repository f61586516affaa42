description: Download Gradle and its plugins; no publishing
# services.gradle.org redirects the wrapper's download to a release on GitHub.
allow:
  - https://services.gradle.org
  - https://downloads.gradle.org
  - GET,HEAD https://plugins.gradle.org
  - https://plugins-artifacts.gradle.org
  - GET,HEAD https://github.com/gradle/gradle-distributions/releases/download/**
  - https://objects.githubusercontent.com
  - https://release-assets.githubusercontent.com
mirror:
  - GET,HEAD {url}/**
