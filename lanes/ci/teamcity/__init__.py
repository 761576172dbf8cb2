"""Reports runs to TeamCity, and generates the Kotlin settings for `lanes ci teamcity`."""
