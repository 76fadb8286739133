"""Print this package's value beside each published result."""

from sklearn_rational.experiments import published_results

if __name__ == "__main__":
    report = published_results()
    print(report)
    print(f"\n{report['close'].sum()} of {len(report['close'])} are close to the published value.")
