// Trains the track network with TMVA, and times its Reader.
// Usage: tmva EPOCHS. Reads train.f32 and test.f32 (rows of 8 inputs, label, weight), writes
// scores.f32, and prints the CPU seconds of training and of the Reader's best pass over test.f32.
#include <TMVA/DataLoader.h>
#include <TMVA/Factory.h>
#include <TMVA/MethodBase.h>
#include <TMVA/Reader.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <string>
#include <vector>

using Row = std::array<float, 10>;

static std::vector<Row> rows_of(const char* path) {
  std::ifstream file(path, std::ios::binary);
  std::vector<Row> rows;
  for (Row row; file.read(reinterpret_cast<char*>(row.data()), sizeof row);) rows.push_back(row);
  return rows;
}

static double cpu_seconds() { return double(std::clock()) / CLOCKS_PER_SEC; }

int main(int, char** argv) {
  const auto train = rows_of("train.f32"), test = rows_of("test.f32");
  TMVA::Factory factory("peer", "Silent:!DrawProgressBar:AnalysisType=Classification");
  TMVA::DataLoader loader("data");
  TMVA::Reader reader("Silent");
  Row input;
  for (int k = 0; k < 8; ++k) {
    loader.AddVariable("x" + std::to_string(k), 'F');
    reader.AddVariable("x" + std::to_string(k), &input[k]);
  }
  auto add = [&](const Row& row, TMVA::Types::ETreeType use) {
    loader.AddEvent(row[8] ? "Signal" : "Background", use, {row.begin(), row.begin() + 8}, row[9]);
  };
  for (const auto& row : train) add(row, TMVA::Types::kTraining);
  for (int i = 0; i < 1000; ++i) add(test[i], TMVA::Types::kTesting);
  loader.PrepareTrainingAndTestTree("", "NormMode=None:!V");
  const auto options = "HiddenLayers=15,14:NeuronType=tanh:EstimatorType=CE:VarTransform=N:"
                       "TestRate=1000:!V:NCycles=" + std::string(argv[1]);
  auto* method = factory.BookMethod(&loader, TMVA::Types::kMLP, "mlp", options.c_str());
  factory.TrainAllMethods();
  method = dynamic_cast<TMVA::MethodBase*>(factory.GetMethod("data", "mlp"));
  const double trained = cpu_seconds();

  reader.BookMVA("mlp", method->GetWeightFileName());
  auto* booked = dynamic_cast<TMVA::MethodBase*>(reader.FindMVA("mlp"));
  std::vector<float> scores;
  double best = 1e9;
  for (int pass = 0; pass < 5; ++pass) {
    scores.clear();
    const double began = cpu_seconds();
    for (const auto& row : test) {
      input = row;
      scores.push_back(reader.EvaluateMVA(booked));
    }
    best = std::min(best, cpu_seconds() - began);
  }
  std::printf("\n%g %g\n", trained, best);
  std::ofstream("scores.f32", std::ios::binary)
      .write(reinterpret_cast<char*>(scores.data()), scores.size() * sizeof(float));
}
