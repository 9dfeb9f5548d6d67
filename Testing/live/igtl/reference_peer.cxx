// A client of 127.0.0.1 that packs and unpacks only with the reference OpenIGTLink library.
//
// Usage: reference_peer PORT. Each line of standard input is `read`, which prints the next message
// as JSON, or `TYPE NAME HEADER_VERSION`, which sends one. The name `-` stands for none.

#include <cmath>
#include <cstring>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include <igtlCapabilityMessage.h>
#include <igtlClientSocket.h>
#include <igtlImageMessage.h>
#include <igtlPointMessage.h>
#include <igtlPolyDataMessage.h>
#include <igtlPositionMessage.h>
#include <igtlSensorMessage.h>
#include <igtlStatusMessage.h>
#include <igtlStringMessage.h>
#include <igtlTrackingDataMessage.h>
#include <igtlTransformMessage.h>
#include <igtl_header.h>
#include <igtl_util.h>

using std::cout;

static igtl::ClientSocket::Pointer server;

static bool receive(void* into, int size) {
#if OpenIGTLink_HEADER_VERSION >= 2
  bool late = false;
  return int(server->Receive(into, size, late)) == size;
#else
  return server->Receive(into, size) == size;
#endif
}

template <class Value> static void print(const char* key, const Value* values, size_t count) {
  cout << ", \"" << key << "\": [";
  for (size_t n = 0; n < count; n++) {
    cout << (n ? ", " : "");
    if (std::isnan(double(values[n]))) cout << "NaN";
    else cout << double(values[n]);
  }
  cout << "]";
}

static void print(const char* key, const std::string& text) {
  cout << ", \"" << key << "\": \"" << text << "\"";
}

static void show(igtl::ImageMessage* image) {
  int size[3];
  float spacing[3];
  igtl::Matrix4x4 matrix;
  image->GetDimensions(size);
  image->GetSpacing(spacing);
  image->GetMatrix(matrix);
  print("size", size, 3);
  print("spacing", spacing, 3);
  print("matrix", &matrix[0][0], 12);
  cout << ", \"flags\": [" << image->GetScalarType() << ", " << image->GetEndian() << ", "
       << image->GetCoordinateSystem() << "]";
  print("pixels", static_cast<igtlUint16*>(image->GetScalarPointer()), image->GetImageSize() / 2);
}

static void show(igtl::SensorMessage* sensor) {
  cout << ", \"length\": " << sensor->GetLength() << ", \"value\": " << sensor->GetValue(0);
}

static void show(igtl::StatusMessage* status) {
  cout << ", \"code\": " << status->GetCode();
  print("text", status->GetStatusString());
}

static void show(igtl::StringMessage* string) { print("text", string->GetString()); }

static void show(igtl::CapabilityMessage* capability) {
  std::string types;
  for (const std::string& type : capability->GetTypes()) types += type + " ";
  print("types", types);
}

static void show(igtl::PointMessage* points) {
  cout << ", \"points\": [";
  for (int n = 0; n < points->GetNumberOfPointElement(); n++) {
    igtl::PointElement::Pointer point;
    igtlFloat32 position[3];
    igtlUint8 colour[4];
    points->GetPointElement(n, point);
    point->GetPosition(position);
    point->GetRGBA(colour);
    cout << (n ? ", " : "") << "{\"opacity\": " << int(colour[3]);
    print("name", point->GetName());
    print("position", position, 3);
    cout << "}";
  }
  cout << "]";
}

static void show(igtl::PolyDataMessage* surface) {
  std::vector<igtlFloat32> points(3 * surface->GetPoints()->GetNumberOfPoints());
  std::vector<igtlUint32> corners(3 * surface->GetPolygons()->GetNumberOfCells());
  for (size_t n = 0; n < points.size(); n += 3) surface->GetPoints()->GetPoint(n / 3, &points[n]);
  for (size_t n = 0; n < corners.size(); n += 3) surface->GetPolygons()->GetCell(n / 3, &corners[n]);
  print("points", points.data(), points.size());
  print("corners", corners.data(), corners.size());
  for (int n = 0; n < surface->GetNumberOfAttributes(); n++) {
    igtl::PolyDataAttribute* attribute = surface->GetAttribute(size_t(n));
    std::vector<igtlFloat32> values(attribute->GetSize() * attribute->GetNumberOfComponents());
    attribute->GetData(values.data());
    print(attribute->GetName(), values.data(), values.size());
  }
}

static void show(igtl::TransformMessage* transform) {
  igtl::Matrix4x4 matrix;
  transform->GetMatrix(matrix);
  print("matrix", &matrix[0][0], 12);
}

static void show(igtl::TrackingDataMessage* tools) {
  for (int n = 0; n < tools->GetNumberOfTrackingDataElements(); n++) {
    igtl::TrackingDataElement::Pointer tool;
    float position[3];
    tools->GetTrackingDataElement(n, tool);
    tool->GetPosition(position);
    print(tool->GetName(), position, 3);
  }
}

static void show(igtl::StartTrackingDataMessage* start) {
  cout << ", \"interval\": " << start->GetResolution();
}

// A type that this release of the library has no class for.
static void show(igtl::MessageBase* message) {
  print("bytes", static_cast<igtlUint8*>(message->GetPackBodyPointer()), message->GetPackBodySize());
}

template <class Kind> static void unpack(igtl::MessageHeader* header) {
  typename Kind::Pointer message = Kind::New();
  message->SetMessageHeader(header);
  message->AllocatePack();
  const bool whole = receive(message->GetPackBodyPointer(), message->GetPackBodySize());
  const bool opaque = std::string(header->GetDeviceType()).rfind("RTS_", 0) == 0;
  if (whole && (opaque || message->Unpack(1) & igtl::MessageHeader::UNPACK_BODY))
    show(message.GetPointer());
  else print("error", "not unpacked");
}

static void read() {
  igtl::MessageHeader::Pointer header = igtl::MessageHeader::New();
  header->InitPack();
  if (!receive(header->GetPackPointer(), header->GetPackSize())) {
    cout << "null" << std::endl;
    return;
  }
  header->Unpack();
  const std::string type = header->GetDeviceType();
  unsigned seconds, fraction;
  header->GetTimeStamp(&seconds, &fraction);
  cout << "{\"seconds\": " << seconds << ", \"body\": " << header->GetBodySizeToRead();
  print("type", type);
  print("name", header->GetDeviceName());
  if (!header->GetBodySizeToRead()) {}
  else if (type == "IMAGE") unpack<igtl::ImageMessage>(header);
  else if (type == "SENSOR") unpack<igtl::SensorMessage>(header);
  else if (type == "STATUS") unpack<igtl::StatusMessage>(header);
  else if (type == "STRING") unpack<igtl::StringMessage>(header);
  else if (type == "CAPABILITY") unpack<igtl::CapabilityMessage>(header);
  else if (type == "POINT") unpack<igtl::PointMessage>(header);
  else if (type == "POLYDATA") unpack<igtl::PolyDataMessage>(header);
  else if (type == "TRANSFORM") unpack<igtl::TransformMessage>(header);
  else if (type == "TDATA") unpack<igtl::TrackingDataMessage>(header);
  else if (type == "STT_TDATA") unpack<igtl::StartTrackingDataMessage>(header);
  else unpack<igtl::MessageBase>(header);
  cout << "}" << std::endl;
}

// 4 by 3 by 2 pixels that count from 300, turned a quarter about S, and centred on (10, 20, 30).
static igtl::MessageBase::Pointer an_image() {
  igtl::ImageMessage::Pointer image = igtl::ImageMessage::New();
  igtl::Matrix4x4 matrix = {{0, -1, 0, 10}, {1, 0, 0, 20}, {0, 0, 1, 30}, {0, 0, 0, 1}};
  image->SetDimensions(4, 3, 2);
  image->SetSpacing(1.5, 2, 8);
  image->SetMatrix(matrix);
  image->SetScalarTypeToUint16();
  image->SetEndian(igtl_is_little_endian() ? image->ENDIAN_LITTLE : image->ENDIAN_BIG);
  return image.GetPointer();
}

static igtl::MessageBase::Pointer a_reading() {
  igtl::SensorMessage::Pointer sensor = igtl::SensorMessage::New();
  sensor->SetLength(1);
  sensor->SetValue(0, 77.25);
  return sensor.GetPointer();
}

// Turned a quarter about S, with its tip at (10, 20, 30). A TDATA has a second, 1 mm higher.
static igtl::MessageBase::Pointer a_tool(const std::string& type) {
  igtl::Matrix4x4 matrix = {{0, -1, 0, 10}, {1, 0, 0, 20}, {0, 0, 1, 30}, {0, 0, 0, 1}};
  if (type == "TRANSFORM") {
    igtl::TransformMessage::Pointer transform = igtl::TransformMessage::New();
    transform->SetMatrix(matrix);
    return transform.GetPointer();
  }
  if (type == "POSITION") {
    igtl::PositionMessage::Pointer position = igtl::PositionMessage::New();
    position->SetPosition(10, 20, 30);
    position->SetQuaternion(0, 0, 0.6, 0.8);
    return position.GetPointer();
  }
  igtl::TrackingDataMessage::Pointer tools = igtl::TrackingDataMessage::New();
  for (const char* name : {"Tip", "Ring"}) {
    igtl::TrackingDataElement::Pointer tool = igtl::TrackingDataElement::New();
    tool->SetName(name);
    tool->SetType(igtl::TrackingDataElement::TYPE_6D);
    tool->SetMatrix(matrix);
    tools->AddTrackingDataElement(tool);
    matrix[2][3]++;
  }
  return tools.GetPointer();
}

static igtl::MessageBase::Pointer a_mark() {
  igtl::StringMessage::Pointer string = igtl::StringMessage::New();
  string->SetString("Mark roof line");
  return string.GetPointer();
}

struct Query : igtl::MessageBase {
  static Pointer Of(const std::string& type) {
    Query* query = new Query;
#if OpenIGTLink_HEADER_VERSION >= 2
    query->m_SendMessageType = type;
#else
    query->m_DefaultBodyType = type;
#endif
    query->InitPack();
    Pointer pointer = query;
    query->UnRegister();
    return pointer;
  }
};

static igtl::MessageBase::Pointer message_of(const std::string& type) {
  if (type == "IMAGE") return an_image();
  if (type == "SENSOR") return a_reading();
  if (type == "TRANSFORM" || type == "POSITION" || type == "TDATA") return a_tool(type);
  if (type == "STRING") return a_mark();
  if (type == "STT_TDATA") return igtl::StartTrackingDataMessage::New().GetPointer();
  if (type == "STP_TDATA") return igtl::StopTrackingDataMessage::New().GetPointer();
  if (type == "GET_POINT") return igtl::GetPointMessage::New().GetPointer();
  if (type == "GET_POLYDATA") return igtl::GetPolyDataMessage::New().GetPointer();
  if (type == "GET_STATUS") return igtl::GetStatusMessage::New().GetPointer();
  if (type == "GET_IMAGE") return igtl::GetImageMessage::New().GetPointer();
  if (type == "GET_TRANS") return igtl::GetTransformMessage::New().GetPointer();
  return Query::Of(type);
}

// Releases before 3.0 pack only version 1, so the extended header and metadata are added here.
static std::string in_version_2(const std::string& packed) {
  const char extension[] = {0, 12, 0, 10, 0, 0, 0, 10, 0, 0, 0, 1};
  const char index[] = {0, 1, 0, 7, 0, 3, 0, 0, 0, 3};
  std::string body = std::string(extension, sizeof extension) + packed.substr(IGTL_HEADER_SIZE) +
                     std::string(index, sizeof index) + "PatientDOE";
  igtl_header header;
  std::memcpy(&header, packed.data(), IGTL_HEADER_SIZE);
  igtl_header_convert_byte_order(&header);
  header.body_size = body.size();
  header.crc = crc64(reinterpret_cast<unsigned char*>(&body[0]), body.size(), 0);
  igtl_header_convert_byte_order(&header);
  std::string result = std::string(reinterpret_cast<char*>(&header), IGTL_HEADER_SIZE) + body;
  result[1] = 2;
  return result;
}

static void send(const std::string& type, const std::string& name, int version) {
  igtl::MessageBase::Pointer message = message_of(type);
  message->SetDeviceName(name == "-" ? "" : name.c_str());
#if OpenIGTLink_HEADER_VERSION >= 2
  message->SetHeaderVersion(version);
  if (version == 2) message->SetMetaDataElement("Patient", IANA_TYPE_US_ASCII, "DOE");
#endif
  if (auto* image = dynamic_cast<igtl::ImageMessage*>(message.GetPointer())) {
    image->AllocateScalars();
    for (int n = 0; n < 24; n++) static_cast<igtlUint16*>(image->GetScalarPointer())[n] = 300 + n;
  }
  message->Pack();
  std::string packed(static_cast<char*>(message->GetPackPointer()), message->GetPackSize());
  if (packed[1] != version) packed = in_version_2(packed);
  server->Send(packed.data(), packed.size());
}

int main(int, char** arguments) {
  server = igtl::ClientSocket::New();
  if (server->ConnectToServer("127.0.0.1", std::stoi(arguments[1]))) return 1;
  server->SetReceiveTimeout(20000);
  cout << std::setprecision(9);
  std::string word, name;
  for (int version; std::cin >> word;) {
    if (word == "read") read();
    else if (std::cin >> name >> version) send(word, name, version);
  }
}
