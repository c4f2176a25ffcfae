#!/bin/sh
branch=$(git symbolic-ref --quiet --short HEAD 2>/dev/null) || exit 0
echo "The current git branch is $branch."
